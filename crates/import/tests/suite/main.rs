//! The importer's tests, as one program.

mod cases;
mod damage;

mod onnx {
    mod export;
    mod interface;
    mod references;
    mod refusals;
    mod source;
}

mod tflite {
    mod interface;
    mod references;
    mod refusals;
}
