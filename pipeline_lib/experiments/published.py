"""The figures that the two papers print, by benchmark. They compare only with a run on the whole of one."""

EXPANDED = "ne-c expanded"

# By benchmark, descriptor and measure. They come from the paper's running text, sections IV-C to IV-G and V-A.
COLOUR: dict[str, dict[str, dict[str, float]]] = {
    "coil-100": {
        "ne-raw": {"mAP@72": 87.9},
        "ne-o3": {"mAP@20": 96.0},
        "ne-tcd": {"mAP@20": 98.7},
        "ne-c": {"mAP@20": 98.8, "mAP@72": 91.7},
        EXPANDED: {"mAP@20": 99.8, "mAP@72": 98.3},
    },
    "paris6k": {
        "ne-o3": {"mAP@10": 95.02},
        "ne-tcd": {"mAP@10": 96.9},
        "ne-c": {"mAP": 81.70, "mP@10": 96.0, "mAP@10": 97.4},
    },
    "rparis6k": {"ne-c": {"mAP": 82.02, "mP@10": 97.2}},
    "instre": {"ne-tcd": {"mAP": 77.5}, "ne-c": {"mAP": 78.8}},
}
COLOUR_NOTES = {
    "coil-100": "The paper describes these images whole, as --proposer whole does. "
    "For expansion its abstract and Table 8 give 97.9, and its Fig. 10 gives 98.3."
}

# By benchmark and number of proposals: P@10 in Fig. 9 of the colour paper.
PROPOSALS: dict[str, dict[int, float]] = {"paris6k": {20: 90.0, 100: 96.0}}

# By benchmark and PCA size: Tables 1 to 4 of the pooling paper, in mAP but for UKBench's 4 x P@4.
POOLED: dict[str, dict[int, float]] = {
    benchmark: dict(zip((32, 64, 128, 256, 512, 1024, 2048, 4096), figures, strict=True))
    for benchmark, figures in {
        "holidays": (73.96, 80.67, 85.09, 87.77, 88.46, 86.58, 85.94, 85.94),
        "oxford5k": (40.1, 48.02, 56.24, 59.78, 60.71, 59.42, 58.92, 58.20),
        "paris6k": (65.38, 71.47, 70.39, 68.43, 66.23, 64.11, 62.84, 63.20),
        "ukbench": (3.4, 3.61, 3.71, 3.77, 3.81, 3.84, 3.84, 3.84),
    }.items()
}
