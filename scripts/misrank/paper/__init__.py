"""Our results beside the paper's, and the checks that it lacks."""
