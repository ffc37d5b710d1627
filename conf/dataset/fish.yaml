# 159 fish of 7 species, 5 measurements each (downloaded on first use).
# Brofeldt 1917, Lake Laengelmavesi; this copy by Haesun Park (MIT).
url: https://raw.githubusercontent.com/rickiepark/hg-mldl/eedaeebf6d5479a747ae90549956b83aefc6974a/fish.csv
sha256: 3e196202b1e9da6418d517848c33a9573711d419c9501bce29d901e4edba5510
target: Species
