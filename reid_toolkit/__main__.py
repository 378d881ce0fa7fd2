from reid_toolkit.cli import main

main()
