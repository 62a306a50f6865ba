# Runs a program that reads one question a line, and prints one answer a line.
name: command  # What results call the method.
_target_: gr_runner.evaluation.outside.command.Command
command: null  # The program and its arguments, such as [python, mine.py]. No shell is used.
timeout: 60  # Seconds for one answer.
startup: 120  # Further seconds for the first answer to each problem, in which the program may start and learn.
max_failures: 20  # After so many failures in a row, the remaining questions count as failed without being asked.
# reads: [states]  # The program is sent only these of: states, actions, times, labelled episodes. By default, all.
