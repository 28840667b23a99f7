import { IsInt, IsNotEmpty, IsString, Min } from 'class-validator';

export class OrderDto {
  @IsString()
  @IsNotEmpty()
  readonly sku!: string;

  @IsInt()
  @Min(1)
  readonly quantity!: number;

  @IsString()
  readonly card!: string;
}
