from leastwise.cli.app import main

main()
