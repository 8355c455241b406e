"""The runs behind what a reviewer asks of one circuit. analysis/checklist/ judges them."""
