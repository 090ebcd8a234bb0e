"""`python -m resight`."""

from resight.cli.main import main

main()
