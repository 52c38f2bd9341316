#![no_std]
#![no_main]

tiny::program!("keyword_int16");
