datasets: [four-texts]
victims: [one-word]
defenses: [none]
attacks: ['swap-1:search=worst']
similarity: false
plugins: [stored.py]
