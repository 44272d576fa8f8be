@deadlines
Feature: Large transfers need an agent
  From 10000 cents up, money only moves if an agent approves within 24 hours.

  Background:
    Given the clock is at 2026-03-02T09:00:00Z
    And ada has an account with 80000 cents
    And bob has an account with 0 cents
    And the fraud check only distrusts eve
    And transfer "rent" was sent request transfer
      | payer | payee | amount |
      | ada   | bob   | 50000  |

  Scenario: The transfer waits on the agents' list
    Then the query awaiting approval returns ["rent"]
    And transfer "rent" has expire transfer scheduled for 2026-03-03T09:00:00Z

  Scenario Outline: An agent approves after <wait>
    When <wait> pass
    And agent support-7 approves transfer "rent"
    Then transfer "rent" records transfer approved
      | approved by | support-7 |
    And transfer "rent" records transfer completed
    And account "ada" records debited
      | transfer id | amount |
      | rent        | 50000  |
    And account "bob" records credited
      | transfer id | amount |
      | rent        | 50000  |
    And transfer "rent" has nothing scheduled

    Examples:
      | wait                |
      | 5 minutes           |
      | 23 hours 59 minutes |

  Scenario: Nobody approves in time
    When 1 day passes
    Then transfer "rent" records transfer expired
    And the query awaiting approval returns nothing
    When agent support-7 approves transfer "rent"
    Then it is rejected with not awaiting approval

  Scenario: Customers cannot approve their own transfers
    Given the current actor is
      | kind     | id  |
      | customer | ada |
    When transfer "rent" is sent approve transfer
    Then it is rejected with not permitted
