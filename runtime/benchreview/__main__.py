from benchreview.cli import main

main()
