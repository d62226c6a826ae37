from hexrig_cli.main import main

main()
