# Experiments on the two figures of classic.yaml that lie outside their tolerance.
datasets: [sst2]
victims: [lstm]
defenses: [none]
attacks: [{name: bert-attack, compat: openattack, max_length: 32}]
samples: 1000
also:
  - {victims: [{name: wordcnn, epochs: 4}], attacks: [pwws]}
