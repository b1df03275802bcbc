# IMDB with bert-tiny: about 45 minutes on one core.
# Reduced: the victim reads 128 tokens, RMLM trains on 6,000 rows and sets τ on 1,500, and CA is on 1,000 test reviews.
datasets: [imdb]
victims: ["bert-tiny:max_length=128"]
defenses: [none, at, "rmlm:train_rows=6000,threshold_rows=1500"]
attacks: [pwws, textfooler]
samples: 20
clean_samples: 1000
