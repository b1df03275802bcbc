# The undefended, AT and SEM rows of Wang et al. (2023), tables 3 and 4, on SST-2.
datasets: [sst2]
victims: [wordcnn, lstm]
defenses: [none, at, sem]
attacks: [pwws, textfooler, bert-attack]
samples: 1000
