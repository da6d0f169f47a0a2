from support.recordings import ablation  # noqa: F401
