from taskwise.cli import main

main()
