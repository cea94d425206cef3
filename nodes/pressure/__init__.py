"""Blood pressure with CALM-BP."""

NODES: dict[str, str] = {
    "bp_observer": "observer:Observer",
    "prompt_builder": "prompt_builder:PromptBuilder",
    "bp_estimator": "estimator:Estimator",
}
