# Screened searches beside exact ones. scripts/check_screening.py compares them, as docs/performance.md gives it.
datasets: [sst2]
victims: [bert-tiny]
defenses: [none]
threats: ["words:k=2"]
attacks: ["standard:screen=off", "standard:screen=int8"]
samples: 500
clean_samples: 500
similarity: false
also:
  - {threats: [unbounded], attacks: [pwws, "pwws:screen=int8"]}
  - {defenses: [rmlm, ranmask], threats: ["words:k=1"], attacks: ["standard:screen=off", standard]}
  - victims: ["pretrained:model=distilbert/distilbert-base-uncased-finetuned-sst-2-english"]
    threats: ["words:k=1,substitutes=wordnet"]
