# The main tables of Wang et al. (2023), with their settings. For GPUs.
# AMDA, FreeLB++ and RanMASK apply to BERT alone.
datasets: [imdb, agnews, sst2]
victims: [bert, lstm, wordcnn]
defenses: [none, at, sem, amda, freelb++, flooding-x, ranmask, rmlm]
attacks: [pwws, textfooler, bert-attack]
samples: 1000
