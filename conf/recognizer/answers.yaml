# Scores a file of answers to the questions that `gr-runner questions` wrote.
name: answers  # What results call the method.
_target_: gr_runner.evaluation.outside.answers.AnswerFile
path: null  # A table of id, goal, and optionally score and person. Or the JSON lines that a program printed.
# reads: [states]  # States, for reports, what the method read: states, actions, times, labelled episodes, simulator.
