-- Gives 1 if the sum came out right.
return function()
  local sum = 0
  for number = 1, 3500000 do
    sum = sum + number % 7
  end
  return sum == 10500000 and 1 or 0
end
