"""`python -m misrank.runtime STEP THREADS LOG`: run one job, which comes as JSON on its input.

An argument could not hold it, since it names every file that the job reads.
"""

import signal

signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job at once, and the run says so

import sys  # noqa: E402

from misrank.runtime.runner import main  # noqa: E402

sys.exit(main(*sys.argv[1:]))
