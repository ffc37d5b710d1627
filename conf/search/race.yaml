# Like grid, but a job is dropped once its fold scores show that it cannot be the best.
race: true
