from tsfast.cli import main

main(prog_name="tsfast")
