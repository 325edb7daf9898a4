"""Image input and output, resizing, drawing and quality checks."""
