"""Export of Keras models to float32, float16 and int8 LiteRT files, and to ONNX."""
