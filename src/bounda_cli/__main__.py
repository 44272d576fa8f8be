from bounda_cli._main import main

raise SystemExit(main())
