# The SST-2 rows of Wang et al. (2023), tables 3 and 4.
datasets: [sst2]
victims: [wordcnn, lstm]
defenses: [none]
attacks: [pwws, textfooler, bert-attack]
samples: 1000
