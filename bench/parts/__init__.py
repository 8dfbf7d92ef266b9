"""One module for each part of `./dev bench`. Each has `run(setting, report)`."""
