# A few minutes on a laptop. Needs only PyPI and Hugging Face models.
datasets: [mr]
victims: [bert-tiny]
defenses: [none, spellcheck]
attacks: [pwws, swap-drop-2]
samples: 100
