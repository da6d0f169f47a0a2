from support.recordings import ablation, watched  # noqa: F401
