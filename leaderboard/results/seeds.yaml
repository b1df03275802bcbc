# Three trainings of the standard board's leaders: the best two against each threat, and the best in both top fives.
datasets: [sst2]
victims: [bert-tiny]
defenses: [none, online-at, sem, roben, spellcheck, freelb++]
threats: ["words:k=2", "typos:k=1"]
attacks: [standard]
seeds: [0, 1, 2]
samples: 300
similarity: false
