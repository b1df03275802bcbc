# Trains SAFER for safer_certificate.py. A matrix needs an attack, so it has the cheapest.
datasets: [sst2]
victims: [bert-tiny]
defenses: [safer]
attacks: ["resubmit:tries=1"]
samples: 1
similarity: false
