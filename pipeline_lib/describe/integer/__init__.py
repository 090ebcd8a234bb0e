"""DINOv2 on a CPU with 16-bit integer products: closer to float32 than bfloat16 is, faster, and without torch."""
