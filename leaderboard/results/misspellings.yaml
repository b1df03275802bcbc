# The preset paper-misspellings, with bert-tiny as the victim.
datasets: [imdb-short]
victims: [bert-tiny]
defenses:
  - none
  - spellcheck
  - corrector-luong
  - corrector-bahdanau
  - {name: scrnn, backoff: [pass-through, neutral, background]}
attacks: [swap-1, swap-2, drop-1, drop-2, swap-drop-1, swap-drop-2]
samples: 2500
similarity: false
report: true
also:
  - samples: 300
    attacks:
      - swap-1:search=worst
      - swap-2:search=worst
      - drop-1:search=worst
      - drop-2:search=worst
      - swap-drop-1:search=worst
      - swap-drop-2:search=worst
