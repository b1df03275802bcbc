# AG's News with bert-tiny: about 25 minutes on one core.
# Reduced: RMLM trains on 10,000 rows and sets τ on 3,000, and CA is on 2,000 test texts.
datasets: [agnews]
victims: [bert-tiny]
defenses: [none, at, "rmlm:train_rows=10000,threshold_rows=3000"]
attacks: [pwws, textfooler]
samples: 50
clean_samples: 2000
