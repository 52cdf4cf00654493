from sagafit.cli import main

raise SystemExit(main())
