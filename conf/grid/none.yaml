# One job for each algorithm, with the parameters in its file.
{}
