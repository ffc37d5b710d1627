"""Where does a polynomial start to overfit? Run: python experiments/compare_overfitting.py"""

import harness

harness.run("experiment=overfitting")
comparison = harness.compare("overfitting")

scores = comparison.leaderboard.sort_values("algorithm.degree")
print(scores[["algorithm.degree", "train_r2", "test_r2"]].to_string(index=False))

for finding in comparison.findings:
    if finding.code == "overfitting":
        print(finding.message)

comparison.figures()["curves-noisy_line-polynomial"].savefig("overfitting.png")
print("Wrote overfitting.png")
