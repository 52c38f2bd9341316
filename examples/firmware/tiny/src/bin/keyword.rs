#![no_std]
#![no_main]

tiny::program!("keyword");
