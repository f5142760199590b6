from icl_eval.cli import main

main()
