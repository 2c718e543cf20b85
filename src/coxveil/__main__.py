from coxveil.cli import main

main(prog_name="coxveil")
