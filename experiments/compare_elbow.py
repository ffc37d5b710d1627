"""How many clusters are there? Run: python experiments/compare_elbow.py"""

import harness

harness.run("experiment=elbow")
comparison = harness.compare("elbow")

scores = comparison.leaderboard.sort_values("algorithm.n_clusters")
print(scores[["algorithm.n_clusters", "twcss", "pwcss", "silhouette"]].to_string(index=False))

for finding in comparison.findings:
    if finding.code in ("elbow", "no-elbow"):
        print(finding.message)

for name, figure in comparison.figures().items():
    figure.savefig(f"{name}.png")
    print(f"Wrote {name}.png")
