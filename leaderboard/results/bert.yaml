# The undefended SST-2 row of Wang et al. (2023), table 2.
# Reduced: two epochs for their ten, in batches of similar length.
datasets: [sst2]
victims: [{name: bert, epochs: 2, group_by_length: true}]
defenses: [none]
attacks: [pwws, textfooler, bert-attack]
samples: 200
