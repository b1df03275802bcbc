# Certifies RobEn and tries every typo, for roben_certificates.py.
datasets: [sst2]
victims: [bert-tiny]
defenses: ["roben:certify=10000"]
threats: ["typos:k=1"]
attacks: [exhaustive]
samples: 200
similarity: false
