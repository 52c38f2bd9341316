#![no_std]
#![no_main]

tiny::program!("wake_words");
