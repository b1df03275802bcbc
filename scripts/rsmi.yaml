# What masking costs RSMI, for docs/noise-defenses.md. A matrix needs an attack, so it has the cheapest.
datasets: [sst2]
victims: [bert-tiny]
defenses: [none, rsmi, "rsmi:inference_masks=0"]
attacks: ["resubmit:tries=1"]
samples: 1
similarity: false
