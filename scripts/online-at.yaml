# Online adversarial training under an attack that it has not seen, for docs/training-defenses.md.
datasets: [sst2]
victims: [bert-tiny]
defenses: [none, online-at]
attacks: [pwws]
samples: 500
similarity: false
