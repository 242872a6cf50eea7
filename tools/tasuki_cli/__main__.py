from tasuki_cli.main import main

main()
