# A year of daily temperature and wind direction at Miami airport (downloaded on first use).
# NOAA GHCN-Daily, station USW00012839; extract by Samuel Shen. The file runs from 2001 to 2020.
url: https://raw.githubusercontent.com/isabellem1357/Research-Project.R/925ed8887e3f1c76f7bd97673b9e3d1668c623bf/MiamiIntlAirport2001_2020.csv
sha256: 2a51a73bc0590a6e802a59b37c6cae48b7e3687fa61c9f12efe38c7a0f665de7
rows: [1, 366]
features: [TMIN, WDF2]
