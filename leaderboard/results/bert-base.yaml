# RMLM with BERT-base as victim and defender, under the attacks of its authors' code and then under one synonym.
# Reduced: the searches are screened. The victims and the joint stage train for 1 epoch and stage 1 for 2, in batches of
# similar length, 1,000 texts give the threshold, and online-at makes 4 draws for 16.
datasets: [sst2]
victims: [{name: bert, epochs: 1, group_by_length: true}]
defenses:
  - none
  - name: rmlm
    mix: code
    synonyms: embedding
    stage1_rate: 0.25
    stage1_width: 32
    defender_rate: 5.0e-5
    defender_epochs: 2
    epochs: 1
    batch_size: 32
    group_by_length: true
    threshold_rows: 1000
attacks: ["pwws:compat=rmlm,screen=int8", "textfooler:compat=rmlm,screen=int8"]
samples: 200
similarity: false
also:
  - {threats: ["words:k=1"], attacks: ["standard:screen=int8"]}
  - {threats: ["words:k=1"], attacks: ["standard:screen=int8"], defenses: ["online-at:draws=4"]}
