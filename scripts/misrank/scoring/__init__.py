"""From a model, prompts and circuits to each prompt's scores. It knows no file."""
